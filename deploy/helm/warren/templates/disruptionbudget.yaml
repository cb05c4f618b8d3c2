apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "warren.name" . }}
  labels: {{- include "warren.selector" . | nindent 4 }}
spec:
  # A shard has three replicas however many nodes there are, so it can spare one.
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "warren.selector" . | nindent 6 }}
