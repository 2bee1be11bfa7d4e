apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
rules:
  - apiGroups: [ctrbox.internal]
    resources: [sessions, replicas]
    verbs: [create, get, list, watch, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }} }
subjects:
  - { kind: ServiceAccount, name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }} }
