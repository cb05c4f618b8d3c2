{{- $name := include "warren.name" . }}
{{- $scheme := include "warren.httpScheme" . }}
{{- $definitions := include "warren.definitionsSecretName" . }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- with .Values.definitions.json }}
{{- $_ := set $annotations "checksum/definitions" (sha256sum .) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "warren.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ $name }}-nodes
  # The first pod cannot become ready without the others.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    matchLabels: {{- include "warren.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "warren.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      # A node hands over its leaderships in at most 3 s, and closes its clients in at most 5 s.
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # Service links would add WARREN_* variables, which the node reads as flags.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          {{- if .Values.spread.requireSeparateHosts }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "warren.selector" . | nindent 18 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "warren.selector" . | nindent 20 }}
          {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "warren.selector" . | nindent 14 }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      containers:
        - name: warren
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [warren, serve]
          {{- with .Values.extraArgs }}
          args: {{- toYaml . | nindent 12 }}
          {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: WARREN_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WARREN_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
            - {name: WARREN_CLUSTER_ADVERTISE_ADDR, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WARREN_GOSSIP_ADVERTISE_ADDR, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WARREN_CLUSTER_ADDR, value: ":25672"}
            - {name: WARREN_GOSSIP_ADDR, value: ":7946"}
            - {name: WARREN_HTTP_ADDR, value: ":15672"}
            {{- if .Values.tls.only }}
            - {name: WARREN_AMQP_ADDR, value: ""}
            {{- else }}
            - {name: WARREN_AMQP_ADDR, value: ":5672"}
            {{- end }}
            - name: WARREN_PEERS
              value: {{ include "warren.founders" . | quote }}
            - {name: WARREN_DATA_DIR, value: /var/lib/warren}
            - {name: WARREN_CLUSTER_SECRET_FILE, value: /etc/warren/auth/cluster-secret}
            - {name: WARREN_DEFAULT_USER, value: {{ quote .Values.auth.username }}}
            - {name: WARREN_DEFAULT_PASS_FILE, value: /etc/warren/auth/password}
            {{- if $definitions }}
            - {name: WARREN_DEFINITIONS, value: /etc/warren/definitions/definitions.json}
            {{- end }}
            {{- if .Values.tls.existingSecret }}
            - {name: WARREN_AMQPS_ADDR, value: ":5671"}
            - {name: WARREN_TLS_CERT_FILE, value: /etc/warren/tls/tls.crt}
            - {name: WARREN_TLS_KEY_FILE, value: /etc/warren/tls/tls.key}
            {{- end }}
            {{- if .Values.tls.only }}
            - {name: WARREN_HTTP_TLS, value: "true"}
            {{- end }}
            {{- if .Values.tls.requireClientCert }}
            - {name: WARREN_TLS_CLIENT_CA_FILE, value: /etc/warren/tls/ca.crt}
            - {name: WARREN_TLS_REQUIRE_CLIENT_CERT, value: "true"}
            {{- end }}
            # For commands run with kubectl exec.
            - {name: WARREN_API_USER, value: {{ quote .Values.auth.username }}}
            - {name: WARREN_API_PASS_FILE, value: /etc/warren/auth/password}
            {{- if .Values.tls.only }}
            - {name: WARREN_API_URL, value: "https://$(WARREN_NAME).{{ include "warren.podDomain" . }}:15672"}
            - {name: SSL_CERT_FILE, value: /etc/warren/tls/ca.crt}
            {{- end }}
          ports:
            {{- range $name, $port := include "warren.clientPorts" . | fromYaml }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
            - {name: cluster, containerPort: 25672}
            - {name: gossip, containerPort: 7946}
          # /healthz answers once the node has read its data, with or without its peers.
          startupProbe:
            httpGet: {path: /healthz, port: {{ $scheme }}, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $scheme }}, scheme: {{ upper $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # /readyz answers once the node has caught up in every group, which paces a rolling update.
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $scheme }}, scheme: {{ upper $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/warren}
            - {name: auth, mountPath: /etc/warren/auth, readOnly: true}
            {{- if .Values.tls.existingSecret }}
            - {name: tls, mountPath: /etc/warren/tls, readOnly: true}
            {{- end }}
            {{- if $definitions }}
            - {name: definitions, mountPath: /etc/warren/definitions, readOnly: true}
            {{- end }}
      volumes:
        {{- range $volume, $secret := dict "auth" (include "warren.secretName" .) "tls" .Values.tls.existingSecret "definitions" $definitions }}
        {{- if $secret }}
        - name: {{ $volume }}
          secret: {secretName: {{ quote $secret }}, defaultMode: 288} # 0440
        {{- end }}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size }}
