{{- $names := list }}
{{- $uids := list }}
{{- range .Values.users }}
{{- if or (has .name $names) (has (int .uid) $uids) }}
{{- fail (printf "users: %s has the name or the uid of an earlier user" .name) }}
{{- end }}
{{- $names = append $names .name }}
{{- $uids = append $uids (int .uid) }}
{{- end }}
{{- if not (has .Values.adminUser $names) }}
{{- fail (printf "adminUser is %s, but users has only %s" .Values.adminUser (join ", " $names)) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "coord.metadata" (list . "-users") | nindent 2 }}
data:
  passwd: |
    {{- range .Values.users }}
    {{ .name }}:x:{{ int .uid }}:{{ int (.gid | default .uid) }}::{{ .home | default (print "/home/" .name) }}:/bin/sh
    {{- end }}
  group: |
    {{- range $user := .Values.users }}
    {{ .name }}:x:{{ int (.gid | default .uid) }}:
    {{- range .groups }}
    group{{ int . }}:x:{{ int . }}:{{ $user.name }}
    {{- end }}
    {{- end }}
