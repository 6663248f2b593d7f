{{- $coordinator := .Values.coordinator -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "coord.metadata" (list . "") | nindent 2 }}
spec:
  type: {{ $coordinator.serviceType }}
  selector:
    {{- include "coord.labels" . | nindent 4 }}
    app.kubernetes.io/component: coordinator
  ports:
    - {name: grpc, port: {{ $coordinator.port }}, targetPort: grpc}
{{- if not $coordinator.storage.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "coord.metadata" (list . "") | nindent 2 }}
  annotations:
    # It holds the authority that every node and user trusts.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with $coordinator.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ $coordinator.storage.size }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "coord.metadata" (list . "") | nindent 2 }}
spec:
  replicas: 1
  # Two cannot share the volume, and jobs go on while there is none.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "coord.labels" . | nindent 6 }}
      app.kubernetes.io/component: coordinator
  template:
    metadata:
      labels:
        {{- include "coord.labels" . | nindent 8 }}
        app.kubernetes.io/component: coordinator
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ quote $coordinator.metricsPort }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- with $coordinator.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $coordinator.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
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
          image: {{ include "coord.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/opt/coord/bin/coordd]
          args:
            - --state-dir=/var/lib/coordd/state
            - --listen=0.0.0.0:{{ $coordinator.port }}
            - --advertise={{ include "coord.address" . }}
            - --admin-user={{ .Values.adminUser }}
            - --metrics-listen=[$(COORD_POD_IP)]:{{ $coordinator.metricsPort }}
            - --log-format={{ .Values.logFormat }}
            - --kubernetes-secret={{ .Release.Name }}-join
            {{- if .Values.cardFaults.conditions }}
            - --kubernetes-conditions
            {{- end }}
            {{- if .Values.cardFaults.taint }}
            - --kubernetes-taint
            {{- end }}
            {{- range $coordinator.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: COORD_POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: grpc, containerPort: {{ $coordinator.port }}}
            - {name: metrics, containerPort: {{ $coordinator.metricsPort }}}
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
          resources: {{ toJson $coordinator.resources }}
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
            claimName: {{ $coordinator.storage.existingClaim | default .Release.Name }}
        - {name: tmp, emptyDir: {}}
