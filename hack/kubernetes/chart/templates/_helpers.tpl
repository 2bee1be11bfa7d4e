{{- define "ctrbox.selector" -}}
app.kubernetes.io/name: ctrbox
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ctrbox.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "ctrbox.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
