{{- define "coord.binding" -}}
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}
    namespace: {{ .Release.Namespace | quote }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "coord.metadata" (list . "") | nindent 2 }}
---
# It has no rights, and its pods get no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "coord.metadata" (list . "-agent") | nindent 2 }}
automountServiceAccountToken: false
---
# The coordinator fills this in. The right to create a Secret could not be limited to one name.
apiVersion: v1
kind: Secret
metadata:
  {{- include "coord.metadata" (list . "-join") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "coord.metadata" (list . "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Release.Name }}-join]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "coord.metadata" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name }}}
{{ include "coord.binding" . }}
{{- if or .Values.cardFaults.conditions .Values.cardFaults.taint }}
{{- $name := printf "%s:%s:card-faults" .Release.Namespace .Release.Name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [get, patch]
  {{- if .Values.cardFaults.taint }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $name }}}
{{ include "coord.binding" . }}
---
# Kubernetes keeps nodes' events in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ quote $name }}}
{{ include "coord.binding" . }}
{{- end }}
