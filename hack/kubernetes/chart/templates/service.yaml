apiVersion: v1
kind: Service
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "ctrbox.selector" . | nindent 4 }}
  ports:
    - { name: api, port: {{ .Values.service.port }}, targetPort: api, appProtocol: {{ if .Values.tlsSecret }}https{{ else }}http{{ end }} }
