{{- $name := include "warren.name" . }}
{{- if not .Values.auth.existingSecret }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "warren.selector" . | nindent 4 }}
  annotations:
    # The volumes outlive an uninstall, and the password in them must still be known.
    helm.sh/resource-policy: keep
data:
  cluster-secret: {{ get $kept "cluster-secret" | default (randAlphaNum 48 | b64enc) }}
  password: {{ get $kept "password" | default (randAlphaNum 32 | b64enc) }}
{{- end }}
{{- with .Values.definitions.json }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "warren.definitionsSecretName" $ }}
  labels: {{- include "warren.selector" $ | nindent 4 }}
data:
  definitions.json: {{ b64enc . }}
{{- end }}
