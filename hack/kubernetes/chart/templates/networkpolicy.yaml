{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "ctrbox.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if .Values.networkPolicy.egress }}, Egress{{ end }}]
  ingress:
    - ports: [{ port: replicas }]
      from:
        - podSelector:
            matchLabels:
              {{- include "ctrbox.selector" . | nindent 14 }}
    {{- /* A rule with no peer would admit everybody. */}}
    {{- with .Values.networkPolicy.clients }}
    - ports: [{ port: api }]
      from: {{ toJson . }}
    {{- end }}
  {{- with .Values.networkPolicy.egress }}
  egress:
    - ports: [{ port: replicas }]
      to:
        - podSelector:
            matchLabels:
              {{- include "ctrbox.selector" $ | nindent 14 }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
