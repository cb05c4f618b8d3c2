# Generated from deploy/helm/warren by `make manifests`. Change it with kustomize, not by hand.
# The pods need one Secret, which is made once:
#
#   kubectl create secret generic warren --from-literal=cluster-secret="$(openssl rand -hex 32)" --from-literal=password="$(openssl rand -hex 16)"
#
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warren
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "warren"
spec:
  # A shard has three replicas however many nodes there are, so it can spare one.
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "warren"
---
apiVersion: v1
kind: Service
metadata:
  name: warren
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "warren"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "warren"
  ports:
    - {name: amqp, port: 5672, targetPort: amqp}
    - {name: http, port: 15672, targetPort: http}
---
apiVersion: v1
kind: Service
metadata:
  name: warren-nodes
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "warren"
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  # No pod is ready until it has found the others by name.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "warren"
  ports:
    - {name: cluster, port: 25672}
    - {name: gossip, port: 7946}
    - {name: http, port: 15672}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warren
  labels:
    app.kubernetes.io/name: warren
    app.kubernetes.io/instance: "warren"
spec:
  replicas: 3
  serviceName: warren-nodes
  # The first pod cannot become ready without the others.
  podManagementPolicy: Parallel
  updateStrategy:
    type: RollingUpdate
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
      app.kubernetes.io/instance: "warren"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: warren
        app.kubernetes.io/name: warren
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
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: warren
                  app.kubernetes.io/instance: "warren"
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: warren
              app.kubernetes.io/instance: "warren"
      containers:
        - name: warren
          image: "warren:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [warren, serve]
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: WARREN_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WARREN_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
            - {name: WARREN_CLUSTER_ADVERTISE_ADDR, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WARREN_GOSSIP_ADVERTISE_ADDR, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: WARREN_CLUSTER_ADDR, value: ":25672"}
            - {name: WARREN_GOSSIP_ADDR, value: ":7946"}
            - {name: WARREN_HTTP_ADDR, value: ":15672"}
            - {name: WARREN_AMQP_ADDR, value: ":5672"}
            - name: WARREN_PEERS
              value: "warren-0.warren-nodes.$(POD_NAMESPACE).svc.cluster.local:7946,warren-1.warren-nodes.$(POD_NAMESPACE).svc.cluster.local:7946,warren-2.warren-nodes.$(POD_NAMESPACE).svc.cluster.local:7946"
            - {name: WARREN_DATA_DIR, value: /var/lib/warren}
            - {name: WARREN_CLUSTER_SECRET_FILE, value: /etc/warren/auth/cluster-secret}
            - {name: WARREN_DEFAULT_USER, value: "admin"}
            - {name: WARREN_DEFAULT_PASS_FILE, value: /etc/warren/auth/password}
            # For commands run with kubectl exec.
            - {name: WARREN_API_USER, value: "admin"}
            - {name: WARREN_API_PASS_FILE, value: /etc/warren/auth/password}
          ports:
            - {name: amqp, containerPort: 5672}
            - {name: http, containerPort: 15672}
            - {name: cluster, containerPort: 25672}
            - {name: gossip, containerPort: 7946}
          # /healthz answers once the node has read its data, with or without its peers.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 900
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # /readyz answers once the node has caught up in every group, which paces a rolling update.
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 500m
              memory: 1Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/warren}
            - {name: auth, mountPath: /etc/warren/auth, readOnly: true}
      volumes:
        - name: auth
          secret: {secretName: "warren", defaultMode: 288} # 0440
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Gi
