{{- define "coord.labels" -}}
app.kubernetes.io/name: coord
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "coord.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "coord.address" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc:{{ .Values.coordinator.port }}
{{- end }}

{{/* The metadata of an object in the release's namespace, from (list $ SUFFIX). */}}
{{- define "coord.metadata" -}}
{{- $ := first . -}}
name: {{ $.Release.Name }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "coord.labels" $ | nindent 2 }}
{{- end }}
