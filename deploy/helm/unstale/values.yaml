# The image that you built from deploy/Dockerfile and pushed.
image: unstale:dev
imagePullSecrets: []

# A Secret whose entries become environment variables: UNSTALE_TOKEN, and each ${VAR} of the config.
existingSecret: ""
# Or the entries themselves, for a Secret that the chart makes.
secrets: {}

# unstale's config. It needs mysql.url, redis.url, state.url, temporal.address and models; the chart
# sets api.listen, api.token, api.tls and data_dir. It goes into a ConfigMap, so write passwords as ${VAR}.
config: {}

# A kubernetes.io/tls Secret, to serve HTTPS.
tlsSecret: ""
# A Secret of files that the config names, such as CAs. It is mounted at /etc/unstale/files.
filesSecret: ""

roles:
  starter: # one reads the binlog, and the others stand by
    replicas: 2
    resources: {requests: {cpu: 250m, memory: 256Mi}}
  worker:
    replicas: 2 # without autoscaling
    autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 8, cpuPercent: 70}
    resources: {requests: {cpu: 500m, memory: 256Mi}}
  api:
    replicas: 2
    resources: {requests: {cpu: 100m, memory: 128Mi}}

podAnnotations: {}
nodeSelector: {}
tolerations: []
