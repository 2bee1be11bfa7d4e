{{- $name := .Release.Name }}
{{- $inNamespace := printf "%s.%s" $name .Release.Namespace }}
{{- $hosts := concat (list $name $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.cluster.local" $inNamespace)) .Values.hosts }}
{{- $scheme := ternary "https" "http" (not (empty .Values.tlsSecret)) }}
{{- $health := dict "path" "/healthz" "port" "api" "scheme" (upper $scheme) | toJson }}
{{- if not (or .Values.tlsSecret .Values.plainHTTP) }}
{{- fail "tokens would cross the network in the clear; set tlsSecret, or behind a proxy that adds TLS, plainHTTP=true" }}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "ctrbox.metadata" . | nindent 2 }}
spec:
  {{- if .Values.autoscaling.enabled }}
  {{- /* An upgrade must not take away what the autoscaler has added. `helm template` cannot look that up, and leaves the field out. */}}
  {{- with lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
  replicas: {{ .spec.replicas }}
  {{- end }}
  {{- else }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  serviceName: {{ $name | quote }}
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: { whenDeleted: Retain, whenScaled: Retain }
  selector:
    matchLabels:
      {{- include "ctrbox.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "ctrbox.selector" . | nindent 8 }}
      annotations: {{ merge (dict "ctrbox.internal/config" (sha256sum .Values.config)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ $name | quote }}
      # Kubernetes would add variables such as CTRBOX_PORT.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "ctrbox.selector" . | nindent 14 }}
      containers:
        - name: ctrbox
          image: "{{ required "set image.repository to where you have pushed the image" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [--listen, "{{ $scheme }}://0.0.0.0:8765"]
          securityContext: { privileged: true }
          ports:
            - { name: api, containerPort: 8765 }
            - { name: replicas, containerPort: 8766 }
          env:
            - { name: CTRBOX_CLUSTER_NAME, value: {{ $name | quote }} }
            - { name: CTRBOX_CLUSTER_HOST, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: CTRBOX_CLUSTER_SECRET, value: /etc/ctrbox/replicas/secret }
            - { name: CTRBOX_SERVER_TOKENS, value: /etc/ctrbox/tokens }
            - { name: CTRBOX_SERVER_HOSTS, value: {{ join "," $hosts | quote }} }
            - { name: CTRBOX_SERVER_APIS, value: {{ join "," .Values.apis | quote }} }
            - { name: CTRBOX_SERVER_DRAIN, value: "{{ .Values.drainSeconds }}s" }
            - { name: CTRBOX_IMAGES_PREBUILT, value: {{ .Values.images.prebuilt | quote }} }
            - { name: LANGUAGES, value: {{ join " " .Values.languages | quote }} }
            {{- if .Values.tlsSecret }}
            - { name: CTRBOX_SERVER_TLS_CERT, value: /etc/ctrbox/tls/tls.crt }
            - { name: CTRBOX_SERVER_TLS_KEY, value: /etc/ctrbox/tls/tls.key }
            {{- else }}
            - { name: CTRBOX_SERVER_PLAIN_HTTP, value: "true" }
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          resources: {{ toJson .Values.resources }}
          # A new replica first gets its images.
          startupProbe: { httpGet: {{ $health }}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: 600 }
          readinessProbe: { httpGet: {{ $health }}, periodSeconds: 10, timeoutSeconds: 5 }
          # A restart costs every session its variables, so this one is patient.
          livenessProbe: { httpGet: {{ $health }}, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 6 }
          # The Service must stop sending requests before SIGTERM makes the pod refuse them.
          lifecycle: { preStop: { sleep: { seconds: 5 } } }
          volumeMounts:
            - { name: state, mountPath: /var/lib/ctrbox }
            - { name: settings, mountPath: /etc/ctrbox/config.toml, subPath: config.toml, readOnly: true }
            - { name: tokens, mountPath: /etc/ctrbox/tokens, readOnly: true }
            - { name: replicas, mountPath: /etc/ctrbox/replicas, readOnly: true }
            {{- if .Values.tlsSecret }}
            - { name: tls, mountPath: /etc/ctrbox/tls, readOnly: true }
            {{- end }}
            {{- if .Values.images.volume }}
            - { name: images, mountPath: /images, readOnly: true }
            {{- end }}
      volumes:
        - { name: settings, configMap: { name: {{ $name | quote }} } }
        - name: tokens
          secret: { secretName: {{ required "set tokensSecret to a Secret with one key for each token" .Values.tokensSecret | quote }}, defaultMode: 256 }
        - { name: replicas, secret: { secretName: {{ .Values.replicaSecret | default $name | quote }}, defaultMode: 256 } }
        {{- with .Values.tlsSecret }}
        - { name: tls, secret: { secretName: {{ quote . }}, defaultMode: 256 } }
        {{- end }}
        {{- with .Values.images.volume }}
        - {{ merge (dict "name" "images") . | toJson }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: { name: state }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources: { requests: { storage: {{ .Values.storage.size }} } }
