{{- range $pool, $overrides := .Values.pools }}
{{- $agent := mergeOverwrite (deepCopy $.Values.agent) $overrides }}
{{- $ascend := eq $agent.vendor "ascend" }}
{{- $nvidia := eq $agent.vendor "nvidia" }}
{{- $resources := deepCopy $agent.resources }}
{{- if and $agent.rdma.enabled $agent.rdma.resource }}
{{- $resources = merge $resources (dict "limits" (dict $agent.rdma.resource 1)) }}
{{- end }}
{{- $hostPaths := dict }}
{{- range $path, $type := $agent.ascend.hostPaths }}
{{- if and $ascend $type }}{{ $_ := set $hostPaths $path $type }}{{ end }}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "coord.metadata" (list $ (print "-agent-" $pool)) | nindent 2 }}
spec:
  # Ranks run in these pods, so only an operator replaces one.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels:
      {{- include "coord.labels" $ | nindent 6 }}
      app.kubernetes.io/component: agent
      coord/pool: {{ quote $pool }}
  template:
    metadata:
      labels:
        {{- include "coord.labels" $ | nindent 8 }}
        app.kubernetes.io/component: agent
        coord/pool: {{ quote $pool }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote $agent.metricsPort }}
    spec:
      serviceAccountName: {{ $.Release.Name }}-agent
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      terminationGracePeriodSeconds: {{ int $agent.terminationGracePeriodSeconds }}
      {{- if and $nvidia $agent.nvidia.runtimeClassName }}
      runtimeClassName: {{ quote $agent.nvidia.runtimeClassName }}
      {{- end }}
      {{- with $agent.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $.Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      nodeSelector: {{ merge (dict "coord/pool" $pool) $agent.nodeSelector | toJson }}
      tolerations:
        - {key: coord/dedicated, operator: Exists}
        - {key: coord/card-fault, operator: Exists}
        - {key: nvidia.com/gpu, operator: Exists}
        {{- range $agent.tolerations }}
        - {{ toJson . }}
        {{- end }}
      # No fsGroup: it would open the join token to a group.
      securityContext: {runAsUser: 0, runAsGroup: 0}
      initContainers:
        - name: programs
          image: {{ include "coord.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [cp, -RP, /opt/coord/., /programs]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: programs, mountPath: /programs}
      containers:
        - name: agent
          image: {{ $agent.image | default (include "coord.image" $) | quote }}
          command: [/opt/coord/run-agent, /run/coord/users, /var/lib/coord-work]
          args:
            - --state-dir=/var/lib/coord-agent/state
            - --join={{ include "coord.address" $ }}
            - --token-file=/run/coord/join/join-token
            - --name=$(COORD_NODE_NAME)
            - --label=pool={{ $pool }}
            - {{ print "--interface=" ($agent.interface | default "$(COORD_NODE_IP)") | quote }}
            - --metrics-listen=[$(COORD_NODE_IP)]:{{ $agent.metricsPort }}
            - --log-format={{ $.Values.logFormat }}
            - --no-new-privileges
            - --share-environment
            - --stop-jobs-on-exit
            {{- if $agent.kubelet.podResources }}
            - --kubelet-socket=/run/coord/kubelet/kubelet.sock
            - --kubelet-own-pod={{ $.Release.Namespace }}/$(COORD_POD_NAME)
            {{- if $agent.kubelet.wholeNode }}
            - --kubelet-whole-node
            {{- end }}
            {{- end }}
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: COORD_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: COORD_NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: COORD_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            {{- if $nvidia }}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: "compute,utility"}
            {{- end }}
            {{- range $agent.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ $agent.metricsPort }}}
          # Failing this ends the node's jobs, so it takes five minutes, and asks only the agent.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson $resources }}
          securityContext:
            {{- if or $ascend (and $agent.rdma.enabled (not $agent.rdma.resource)) }}
            # Only this opens a host's devices to a pod that no device plugin has given them.
            privileged: true
            {{- else }}
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID, SYS_NICE, SYS_PTRACE, SYS_RESOURCE]
            {{- end }}
          volumeMounts:
            # Anyone can write to an emptyDir, and root runs what is in this one.
            - {name: programs, mountPath: /opt/coord, readOnly: true}
            - {name: state, mountPath: /var/lib/coord-agent}
            - {name: work, mountPath: /var/lib/coord-work}
            - {name: shm, mountPath: /dev/shm}
            - {name: join, mountPath: /run/coord/join, readOnly: true}
            - {name: users, mountPath: /run/coord/users, readOnly: true}
            {{- if $agent.kubelet.podResources }}
            - {name: kubelet, mountPath: /run/coord/kubelet, readOnly: true}
            {{- end }}
            {{- range $i, $path := keys $hostPaths | sortAlpha }}
            - {name: ascend-{{ $i }}, mountPath: {{ quote $path }}, readOnly: true}
            {{- end }}
            {{- range $agent.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: programs, emptyDir: {}}
        - {name: work, emptyDir: {}}
        - name: shm
          emptyDir:
            medium: Memory
            {{- with $agent.shmSize }}
            sizeLimit: {{ quote . }}
            {{- end }}
        # The node's key stays here, so the next pod is the same node.
        - name: state
          hostPath:
            path: {{ list $agent.stateDirectory $.Release.Namespace $.Release.Name | join "/" | quote }}
            type: DirectoryOrCreate
        # Only root can read it. Naming the key makes the pod wait until the coordinator has set it.
        - name: join
          secret:
            secretName: {{ $.Release.Name }}-join
            defaultMode: 256
            items: [{key: join-token, path: join-token}]
        - name: users
          configMap: {name: {{ $.Release.Name }}-users}
        {{- with $agent.kubelet.podResources }}
        # The directory, because a kubelet that restarts makes a new socket.
        - name: kubelet
          hostPath: {path: {{ quote . }}, type: Directory}
        {{- end }}
        {{- range $i, $path := keys $hostPaths | sortAlpha }}
        - name: ascend-{{ $i }}
          hostPath: {path: {{ quote $path }}, type: {{ get $hostPaths $path }}}
        {{- end }}
        {{- range $agent.volumes }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
