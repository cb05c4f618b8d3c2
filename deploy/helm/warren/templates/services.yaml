apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.name" . }}
  labels: {{- include "warren.selector" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "warren.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := include "warren.clientPorts" . | fromYaml }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "warren.name" . }}-nodes
  labels: {{- include "warren.selector" . | nindent 4 }}
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  # No pod is ready until it has found the others by name.
  publishNotReadyAddresses: true
  selector: {{- include "warren.selector" . | nindent 4 }}
  ports:
    - {name: cluster, port: 25672}
    - {name: gossip, port: 7946}
    - {name: {{ include "warren.httpScheme" . }}, port: 15672}
