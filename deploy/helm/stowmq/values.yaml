# 1 is a lone broker, and 3 a cluster that keeps quorum queues working while a node is down.
replicas: 3

# Build deploy/docker/Dockerfile, and push it where your nodes can pull it.
image:
  repository: stowmq
  tag: latest
  pullPolicy: IfNotPresent
  pullSecrets: []

# The administrator of a new broker, and the login of the backups.
auth:
  # A Secret with the keys username and password. It takes the place of the two below.
  existingSecret: ""
  username: admin
  # A random one is made if this is empty.
  password: ""

cluster:
  # A Secret whose key "secret" has at least 16 bytes. A random one is made if this is empty.
  existingSecret: ""
  # The Kubernetes cluster's DNS domain.
  domain: cluster.local
  # required puts each node on a machine of its own. preferred also fits on fewer machines.
  antiAffinity: required

# Lines of rabbitmq.conf. The listeners, the data directory and the peers are the chart's.
configuration: ""

# Imported at every start. A broker that has them gets no administrator but theirs.
definitions:
  # A Secret with the key definitions.json.
  existingSecret: ""
  # Or the text itself: --set-file definitions.json=FILE
  json: ""

tls:
  # A Secret with the keys tls.crt and tls.key. It opens the ports 5671 and 15671.
  existingSecret: ""
  # true closes the ports 5672 and 15672. Backups then need the authority in the key ca.crt.
  only: false

persistence:
  size: 20Gi
  # Empty means the default class.
  storageClass: ""

# The memory alarm is at 60% of the limit.
resources:
  requests:
    cpu: 500m
    memory: 1Gi
  limits:
    memory: 1Gi

# How long a pod that is to stop waits until no queue needs it for its majority.
quorumWaitSeconds: 120

# true runs no broker in the pods, so that stowmq backup, repair and force-alone can have their volumes.
rescue: false

service:
  type: ClusterIP
  annotations: {}

metrics:
  # The prometheus.io/ annotations on the pods.
  annotations: true
  # For the Prometheus Operator.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}

backup:
  enabled: false
  schedule: "0 3 * * *"
  # How many of the latest backups stay.
  keep: 7
  # A backup that takes longer is given up, so that it does not hold up the next.
  timeoutSeconds: 21600
  # A PersistentVolumeClaim to write to. One is made if this is empty.
  existingClaim: ""
  size: 50Gi
  storageClass: ""
  resources: {}

# Set runAsUser, runAsGroup and fsGroup to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 999
  runAsGroup: 999
  fsGroup: 999
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
topologySpreadConstraints: []
priorityClassName: ""
# For what the configuration refers to, as $(NAME) or by a path.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
