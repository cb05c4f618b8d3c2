replicas: 3
image:
  repository: registry.example.com/team/warren
  pullPolicy: Always
  pullSecrets: [registry]
auth:
  username: operator
  existingSecret: own-auth
storage:
  size: 50Gi
  className: fast
resources:
  requests: {cpu: 2, memory: 4Gi}
  limits: {cpu: 4, memory: 4Gi}
service:
  type: LoadBalancer
  annotations: {example.com/internal: "true"}
tls:
  existingSecret: own-tls
  only: true
  requireClientCert: true
definitions:
  json: '{"queues": [{"vhost": "/", "name": "defined", "durable": true}]}'
networkPolicy:
  enabled: true
  clients:
    - namespaceSelector: {matchLabels: {team: shop}}
serviceMonitor:
  enabled: true
  existingSecret: prometheus-login
  interval: 15s
  labels: {release: prometheus}
spread:
  requireSeparateHosts: false
extraArgs: [--max-message-size=64MiB]
podAnnotations: {example.com/note: "1"}
podLabels: {team: shop}
nodeSelector: {disk: ssd}
tolerations:
  - {key: dedicated, operator: Equal, value: messaging, effect: NoSchedule}
priorityClassName: messaging
clusterDomain: cluster.example
