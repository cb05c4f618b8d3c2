{{- if .Values.serviceMonitor.enabled }}
{{- $login := required "serviceMonitor.enabled needs serviceMonitor.existingSecret" .Values.serviceMonitor.existingSecret }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warren.name" . }}
  labels: {{- include "warren.selector" . | fromYaml | merge (deepCopy .Values.serviceMonitor.labels) | toYaml | nindent 4 }}
spec:
  # The headless service lists unready pods too, and those are the ones to watch.
  selector:
    matchLabels: {{- include "warren.selector" . | nindent 6 }}
      app.kubernetes.io/component: nodes
  endpoints:
    - port: {{ include "warren.httpScheme" . }}
      scheme: {{ include "warren.httpScheme" . }}
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      basicAuth:
        username: {name: {{ quote $login }}, key: username}
        password: {name: {{ quote $login }}, key: password}
      {{- if .Values.tls.only }}
      tlsConfig:
        serverName: {{ include "warren.name" . }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ .Values.tls.existingSecret | quote }}, key: ca.crt}
      {{- end }}
{{- end }}
