# docs/kubernetes.md explains these.

# Built from deploy/kubernetes/Dockerfile. The tag defaults to the chart's appVersion.
image:
  repository: coord
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Whom ranks can run as. The agents' image need not have these users.
# Each has a name and a uid, and may have a gid, a home, and groups: a list of further gids.
users:
  - name: trainer
    uid: 1000
# Which of them admin.yaml names.
adminUser: trainer

logFormat: text # or json

cardFaults:
  # Publish the node condition CardFault, and events.
  conditions: true
  # Also keep new pods off such nodes. This lets the coordinator write to Node objects.
  taint: false

coordinator:
  port: 7410
  metricsPort: 7411
  serviceType: ClusterIP
  storage:
    size: 10Gi
    className: ""
    existingClaim: ""
  resources:
    requests:
      cpu: 250m
      memory: 256Mi
  nodeSelector: {}
  tolerations: []
  extraArgs: []

# Each pool is a DaemonSet on the nodes labelled coord/pool=NAME, and can set any key of `agent`.
pools:
  nvidia:
    vendor: nvidia
  ascend:
    vendor: ascend

agent:
  vendor: none # nvidia, ascend or none
  # What ranks run in: your training image. Empty means coord's own, which is bare Debian.
  image: ""
  # For the agent and for every rank, so no secrets.
  env: []
  # Data sets and checkpoints.
  volumes: []
  volumeMounts: []
  # Empty lets /dev/shm grow as large as the pod's memory.
  shmSize: ""
  # Where ranks reach each other: a name or a CIDR block. Empty means the node's address.
  interface: ""
  rdma:
    enabled: true
    # An RDMA device plugin's resource, such as rdma/hca. Without one, the pod is privileged.
    resource: ""
  nvidia:
    runtimeClassName: nvidia
  ascend:
    # What is mounted from the host, with its type. Set a path to "" to leave it out.
    hostPaths:
      /etc/ascend_install.info: File
      /etc/hccn.conf: File
      /usr/local/Ascend/driver: Directory
      /usr/local/bin/npu-smi: File
      /usr/local/dcmi: Directory
  kubelet:
    # Empty means not to ask which cards other pods hold.
    podResources: /var/lib/kubelet/pod-resources
    # Count a pod that holds any card as holding all.
    wholeNode: false
  # On the node. It holds the node's key and its jobs' output.
  stateDirectory: /var/lib/coord-pods
  metricsPort: 7412
  # The most time that ranks get to stop when their pod is deleted.
  terminationGracePeriodSeconds: 120
  # The ranks count against these.
  resources: {}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  extraArgs: []
