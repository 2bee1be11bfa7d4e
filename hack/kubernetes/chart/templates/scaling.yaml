apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "ctrbox.selector" . | nindent 6 }}
{{- if .Values.autoscaling.enabled }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: {{ .Release.Name | quote }} }
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics: {{ toJson .Values.autoscaling.metrics }}
  # A replica that goes without a drain takes its sessions with it.
  behavior:
    scaleDown: { selectPolicy: Disabled }
{{- end }}
