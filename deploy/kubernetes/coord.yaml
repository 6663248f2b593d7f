# Made by: helm template coord deploy/kubernetes/chart --namespace coord
---
# Source: coord/templates/rights.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: coord
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
---
# Source: coord/templates/rights.yaml
# It has no rights, and its pods get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: coord-agent
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
automountServiceAccountToken: false
---
# Source: coord/templates/rights.yaml
# The coordinator fills this in. The right to create a Secret could not be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  name: coord-join
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
---
# Source: coord/templates/users.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: coord-users
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
data:
  passwd: |
    trainer:x:1000:1000::/home/trainer:/bin/sh
  group: |
    trainer:x:1000:

---
# Source: coord/templates/coordinator.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: coord
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
  annotations:
    # It holds the authority that every node and user trusts.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 10Gi
---
# Source: coord/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: coord:coord:card-faults
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [get, patch]
---
# Source: coord/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: coord:coord:card-faults
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "coord:coord:card-faults"}
subjects:
  - kind: ServiceAccount
    name: coord
    namespace: "coord"
---
# Source: coord/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coord
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [coord-join]
    verbs: [patch]
---
# Source: coord/templates/rights.yaml
# Kubernetes keeps nodes' events in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coord:coord:card-faults
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
# Source: coord/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coord
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: coord}
subjects:
  - kind: ServiceAccount
    name: coord
    namespace: "coord"
---
# Source: coord/templates/rights.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coord:coord:card-faults
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "coord:coord:card-faults"}
subjects:
  - kind: ServiceAccount
    name: coord
    namespace: "coord"

---
# Source: coord/templates/coordinator.yaml
apiVersion: v1
kind: Service
metadata:
  name: coord
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
    app.kubernetes.io/component: coordinator
  ports:
    - {name: grpc, port: 7410, targetPort: grpc}
---
# Source: coord/templates/agents.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: coord-agent-ascend
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
spec:
  # Ranks run in these pods, so only an operator replaces one.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      app.kubernetes.io/name: coord
      app.kubernetes.io/instance: "coord"
      app.kubernetes.io/component: agent
      coord/pool: "ascend"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: coord
        app.kubernetes.io/instance: "coord"
        app.kubernetes.io/component: agent
        coord/pool: "ascend"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7412"
    spec:
      serviceAccountName: coord-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 120
      nodeSelector: {"coord/pool":"ascend"}
      tolerations:
        - {key: coord/dedicated, operator: Exists}
        - {key: coord/card-fault, operator: Exists}
        - {key: nvidia.com/gpu, operator: Exists}
      # No fsGroup: it would open the join token to a group.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      initContainers:
        - name: programs
          image: "coord:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [cp, -RP, /opt/coord/., /programs]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: programs, mountPath: /programs}
      containers:
        - name: agent
          image: "coord:0.1.0"
          command: [/opt/coord/run-agent, /run/coord/users, /var/lib/coord-work]
          args:
            - --state-dir=/var/lib/coord-agent/state
            - --join=coord.coord.svc:7410
            - --token-file=/run/coord/join/join-token
            - --name=$(COORD_NODE_NAME)
            - --label=pool=ascend
            - "--interface=$(COORD_NODE_IP)"
            - --metrics-listen=[$(COORD_NODE_IP)]:7412
            - --log-format=text
            - --no-new-privileges
            - --share-environment
            - --stop-jobs-on-exit
            - --kubelet-socket=/run/coord/kubelet/kubelet.sock
            - --kubelet-own-pod=coord/$(COORD_POD_NAME)
          env:
            - {name: COORD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: COORD_NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: COORD_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
          ports:
            - {name: metrics, containerPort: 7412}
          # Failing this ends the node's jobs, so it takes five minutes, and asks only the agent.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {}
          securityContext:
            # Only this opens a host's devices to a pod that no device plugin has given them.
            privileged: true
          volumeMounts:
            # Anyone can write to an emptyDir, and root runs what is in this one.
            - {name: programs, mountPath: /opt/coord, readOnly: true}
            - {name: state, mountPath: /var/lib/coord-agent}
            - {name: work, mountPath: /var/lib/coord-work}
            - {name: shm, mountPath: /dev/shm}
            - {name: join, mountPath: /run/coord/join, readOnly: true}
            - {name: users, mountPath: /run/coord/users, readOnly: true}
            - {name: kubelet, mountPath: /run/coord/kubelet, readOnly: true}
            - {name: ascend-0, mountPath: "/etc/ascend_install.info", readOnly: true}
            - {name: ascend-1, mountPath: "/etc/hccn.conf", readOnly: true}
            - {name: ascend-2, mountPath: "/usr/local/Ascend/driver", readOnly: true}
            - {name: ascend-3, mountPath: "/usr/local/bin/npu-smi", readOnly: true}
            - {name: ascend-4, mountPath: "/usr/local/dcmi", readOnly: true}
      volumes:
        - {name: programs, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - name: shm
          emptyDir:
            medium: Memory
        # The node's key stays here, so the next pod is the same node.
        - name: state
          hostPath:
            path: "/var/lib/coord-pods/coord/coord"
            type: DirectoryOrCreate
        # Only root can read it. Naming the key makes the pod wait until the coordinator has set it.
        - name: join
          secret:
            secretName: coord-join
            defaultMode: 256
            items: [{key: join-token, path: join-token}]
        - name: users
          configMap: {name: coord-users}
        # The directory, because a kubelet that restarts makes a new socket.
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: ascend-0
          hostPath: {path: "/etc/ascend_install.info", type: File}
        - name: ascend-1
          hostPath: {path: "/etc/hccn.conf", type: File}
        - name: ascend-2
          hostPath: {path: "/usr/local/Ascend/driver", type: Directory}
        - name: ascend-3
          hostPath: {path: "/usr/local/bin/npu-smi", type: File}
        - name: ascend-4
          hostPath: {path: "/usr/local/dcmi", type: Directory}
---
# Source: coord/templates/agents.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: coord-agent-nvidia
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
spec:
  # Ranks run in these pods, so only an operator replaces one.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      app.kubernetes.io/name: coord
      app.kubernetes.io/instance: "coord"
      app.kubernetes.io/component: agent
      coord/pool: "nvidia"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: coord
        app.kubernetes.io/instance: "coord"
        app.kubernetes.io/component: agent
        coord/pool: "nvidia"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7412"
    spec:
      serviceAccountName: coord-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: 120
      runtimeClassName: "nvidia"
      nodeSelector: {"coord/pool":"nvidia"}
      tolerations:
        - {key: coord/dedicated, operator: Exists}
        - {key: coord/card-fault, operator: Exists}
        - {key: nvidia.com/gpu, operator: Exists}
      # No fsGroup: it would open the join token to a group.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      initContainers:
        - name: programs
          image: "coord:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [cp, -RP, /opt/coord/., /programs]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: programs, mountPath: /programs}
      containers:
        - name: agent
          image: "coord:0.1.0"
          command: [/opt/coord/run-agent, /run/coord/users, /var/lib/coord-work]
          args:
            - --state-dir=/var/lib/coord-agent/state
            - --join=coord.coord.svc:7410
            - --token-file=/run/coord/join/join-token
            - --name=$(COORD_NODE_NAME)
            - --label=pool=nvidia
            - "--interface=$(COORD_NODE_IP)"
            - --metrics-listen=[$(COORD_NODE_IP)]:7412
            - --log-format=text
            - --no-new-privileges
            - --share-environment
            - --stop-jobs-on-exit
            - --kubelet-socket=/run/coord/kubelet/kubelet.sock
            - --kubelet-own-pod=coord/$(COORD_POD_NAME)
          env:
            - {name: COORD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: COORD_NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: COORD_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
          ports:
            - {name: metrics, containerPort: 7412}
          # Failing this ends the node's jobs, so it takes five minutes, and asks only the agent.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {}
          securityContext:
            # Only this opens a host's devices to a pod that no device plugin has given them.
            privileged: true
          volumeMounts:
            # Anyone can write to an emptyDir, and root runs what is in this one.
            - {name: programs, mountPath: /opt/coord, readOnly: true}
            - {name: state, mountPath: /var/lib/coord-agent}
            - {name: work, mountPath: /var/lib/coord-work}
            - {name: shm, mountPath: /dev/shm}
            - {name: join, mountPath: /run/coord/join, readOnly: true}
            - {name: users, mountPath: /run/coord/users, readOnly: true}
            - {name: kubelet, mountPath: /run/coord/kubelet, readOnly: true}
      volumes:
        - {name: programs, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - name: shm
          emptyDir:
            medium: Memory
        # The node's key stays here, so the next pod is the same node.
        - name: state
          hostPath:
            path: "/var/lib/coord-pods/coord/coord"
            type: DirectoryOrCreate
        # Only root can read it. Naming the key makes the pod wait until the coordinator has set it.
        - name: join
          secret:
            secretName: coord-join
            defaultMode: 256
            items: [{key: join-token, path: join-token}]
        - name: users
          configMap: {name: coord-users}
        # The directory, because a kubelet that restarts makes a new socket.
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}

---
# Source: coord/templates/coordinator.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: coord
  namespace: "coord"
  labels:
    app.kubernetes.io/name: coord
    app.kubernetes.io/instance: "coord"
spec:
  replicas: 1
  # Two cannot share the volume, and jobs go on while there is none.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: coord
      app.kubernetes.io/instance: "coord"
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels:
        app.kubernetes.io/name: coord
        app.kubernetes.io/instance: "coord"
        app.kubernetes.io/component: coordinator
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7411"
    spec:
      serviceAccountName: coord
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7410
        runAsGroup: 7410
        fsGroup: 7410
        # Otherwise each start would open the keys to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: coordd
          image: "coord:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/opt/coord/bin/coordd]
          args:
            - --state-dir=/var/lib/coordd/state
            - --listen=0.0.0.0:7410
            - --advertise=coord.coord.svc:7410
            - --admin-user=trainer
            - --metrics-listen=[$(COORD_POD_IP)]:7411
            - --log-format=text
            - --kubernetes-secret=coord-join
            - --kubernetes-conditions
          env:
            - {name: COORD_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: grpc, containerPort: 7410}
            - {name: metrics, containerPort: 7411}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {"requests":{"cpu":"250m","memory":"256Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/coordd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: coord
        - {name: tmp, emptyDir: {}}
