# The number of nodes. Before lowering it, run `warren node remove` for the pods that will go.
replicas: 3

image:
  # Build deploy/Dockerfile and push it to a registry that your cluster can pull from.
  repository: warren
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

auth:
  # The first administrator. It is created once, when the cluster forms.
  username: admin
  # A Secret with the keys cluster-secret and password. Without one, the chart generates both.
  existingSecret: ""

# Kubernetes does not let these change after the install.
storage:
  size: 10Gi
  # The default is the cluster's default class.
  className: ""

# The node reads its memory limit from the container's, and blocks publishers before it is reached.
resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 1Gi

service:
  type: ClusterIP
  annotations: {}

tls:
  # A Secret with tls.crt and tls.key. Naming one turns on AMQPS on port 5671.
  existingSecret: ""
  # Close the plain AMQP port, and serve the API and the console over HTTPS. The Secret needs ca.crt.
  only: false
  # Refuse AMQPS clients without a certificate signed by the Secret's ca.crt.
  requireClientCert: false

# Definitions in RabbitMQ's export format, imported at start. Give one of the two.
definitions:
  # The text itself: --set-file definitions.json=FILE
  json: ""
  # A Secret with the key definitions.json.
  existingSecret: ""

networkPolicy:
  # Let only Warren's own pods reach the cluster and gossip ports.
  enabled: false
  # NetworkPolicy peers that may reach the AMQP and HTTP ports. Empty means anyone.
  clients: []

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  # A Secret with the username and password of a Warren user that has the tag monitoring.
  existingSecret: ""
  interval: 30s
  labels: {}

spread:
  # Leave a pod pending rather than put two on one host. Turn it off for a one-host trial.
  requireSeparateHosts: true

# More flags for `warren serve`, such as --max-message-size=64MiB.
extraArgs: []
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
clusterDomain: cluster.local
