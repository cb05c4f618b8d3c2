{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "warren.name" . }}
  labels: {{- include "warren.selector" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "warren.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "warren.selector" . | nindent 14 }}
      ports:
        - {port: 25672, protocol: TCP}
        - {port: 7946, protocol: TCP}
        - {port: 7946, protocol: UDP}
    - ports:
        {{- range include "warren.clientPorts" . | fromYaml }}
        - {port: {{ . }}, protocol: TCP}
        {{- end }}
      {{- with .Values.networkPolicy.clients }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
