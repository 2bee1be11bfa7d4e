# docs/kubernetes.md explains these.

image:
  # `make dist` sets this to the release's registry.
  repository: ""
  # The default is the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Drain a replica before you lower this. With autoscaling it is the minimum.
replicas: 2

# A Secret with one key for each token. A key that ends in .monitor makes a token for /metrics.
tokensSecret: ""
# A Secret of the type kubernetes.io/tls.
tlsSecret: ""
# Serves HTTP without TLS, for a mesh or a proxy that adds it.
plainHTTP: false
# A Secret whose key "secret" lets replicas in to each other. By default the chart makes one. Name your own if you use `helm template`.
replicaSecret: ""

# The further APIs to serve: e2b and run_code.
apis: []
# More names under which clients reach the Service, such as an Ingress's.
hosts: []
# The content of ctrbox's config.toml.
config: ""
# More variables, as in a container's spec.
env: []
# How long a stopping pod waits for its calls.
drainSeconds: 20

# The images that a replica has before it takes calls. It gets any other when that is first needed.
languages: [python, bash]
images:
  # A registry's folder with prebuilt images. The default is the release's.
  prebuilt: ""
  # A volume, such as {nfs: {...}}, whose .tar and .tar.gz files come from `ctrbox images export`. Each is imported once.
  volume: {}

storage:
  size: 100Gi
  className: ""

resources:
  requests: { cpu: "2", memory: 8Gi }
  limits: { memory: 8Gi }

service:
  type: ClusterIP
  port: 8765
  annotations: {}

networkPolicy:
  enabled: true
  # Who may call, as a NetworkPolicy's peers. The default is every pod of the namespace.
  clients:
    - podSelector: {}
  # If set, pods reach only each other and what these rules allow. Include DNS, the Kubernetes API and your registries.
  egress: []

# It only adds replicas, unless you lower maxReplicas.
autoscaling:
  enabled: false
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: { name: cpu, target: { type: Utilization, averageUtilization: 70 } }

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
