{{/* A pod's revision label is the name plus 11 characters, and a label holds 63. */}}
{{- define "warren.name" -}}
{{- $name := contains "warren" .Release.Name | ternary .Release.Name (printf "%s-warren" .Release.Name) -}}
{{- if or (gt (len $name) 52) (not (regexMatch "^[a-z][a-z0-9-]*$" $name)) -}}
{{- fail (printf "%q cannot name pods and services: use up to 52 letters, digits and dashes, and begin with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "warren.selector" -}}
app.kubernetes.io/name: warren
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "warren.secretName" -}}
{{- .Values.auth.existingSecret | default (include "warren.name" .) -}}
{{- end -}}

{{- define "warren.definitionsSecretName" -}}
{{- if and .Values.definitions.json .Values.definitions.existingSecret -}}
{{- fail "give definitions.json or definitions.existingSecret, not both" -}}
{{- else if .Values.definitions.json -}}
{{- include "warren.name" . }}-definitions
{{- else -}}
{{- .Values.definitions.existingSecret -}}
{{- end -}}
{{- end -}}

{{/* The domain of the pods' names. Kubernetes fills in the namespace, so kustomize can change it. */}}
{{- define "warren.podDomain" -}}
{{- include "warren.name" . }}-nodes.$(POD_NAMESPACE).svc.{{ .Values.clusterDomain -}}
{{- end -}}

{{/* The first three pods, so that going beyond three restarts none. */}}
{{- define "warren.founders" -}}
{{- range $i := until (min 3 .Values.replicas | int) -}}
{{- if $i }},{{ end }}{{ include "warren.name" $ }}-{{ $i }}.{{ include "warren.podDomain" $ }}:7946
{{- end -}}
{{- end -}}

{{/* The ports for clients, by name. */}}
{{- define "warren.clientPorts" -}}
{{- if .Values.tls.existingSecret }}
amqps: 5671
{{- else if or .Values.tls.only .Values.tls.requireClientCert }}
{{- fail "tls.only and tls.requireClientCert need tls.existingSecret" }}
{{- end }}
{{- if not .Values.tls.only }}
amqp: 5672
{{- end }}
{{ include "warren.httpScheme" . }}: 15672
{{- end -}}

{{- define "warren.httpScheme" -}}
{{- .Values.tls.only | ternary "https" "http" -}}
{{- end -}}
