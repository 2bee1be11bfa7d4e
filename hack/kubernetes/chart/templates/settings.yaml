apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
data:
  config.toml: {{ .Values.config | toJson }}
{{- if not .Values.replicaSecret }}
{{- /* An upgrade keeps the secret, or old and new pods could not talk. */}}
{{- $kept := dig "data" "secret" "" (lookup "v1" "Secret" .Release.Namespace .Release.Name) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
data:
  secret: {{ $kept | default (randAlphaNum 64 | b64enc) }}
{{- end }}
