# Rendered from manifests/chart by "make manifests". Do not edit.
---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-vip-balancer-healer
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
# A Secret, because the file may hold a password or a token.
apiVersion: v1
kind: Secret
metadata:
  name: kube-vip-balancer-healer
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
stringData:
  config.yaml: |
    {}


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-vip-balancer-healer
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
    - patch
  - apiGroups:
    - ""
    resources:
    - pods
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - namespaces
    - services
    verbs:
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - pods/eviction
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - persistentvolumes
    verbs:
    - list
  - apiGroups:
    - policy
    resources:
    - poddisruptionbudgets
    verbs:
    - list
  - apiGroups:
    - ""
    resourceNames:
    - kube-vip-balancer
    resources:
    - namespaces
    verbs:
    - get
  - apiGroups:
    - cluster.x-k8s.io
    resources:
    - machines
    verbs:
    - get
  - apiGroups:
    - remediation.medik8s.io
    resources:
    - nodehealthchecks
    verbs:
    - list
  - apiGroups:
    - apps
    resources:
    - daemonsets
    verbs:
    - get
  - apiGroups:
    - apps
    resourceNames:
    - draino
    resources:
    - deployments
    verbs:
    - get
  - apiGroups:
    - kube-vip-balancer.io
    resources:
    - vipassignments
    - vippolicies
    verbs:
    - list
    - watch
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch]}
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-vip-balancer-healer
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-vip-balancer-healer}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer-healer, namespace: "kube-vip-balancer"}


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-vip-balancer-healer
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-vip-balancer-healer, kube-vip-balancer-healer-repairs], verbs: [get, update]}


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-vip-balancer-healer
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-vip-balancer-healer}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer-healer, namespace: "kube-vip-balancer"}


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: v1
kind: Service
metadata:
  name: kube-vip-balancer-healer-metrics
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: healer
    app.kubernetes.io/name: kube-vip-balancer
  ports:
    - {name: companion, port: 8443}


---
# Source: kube-vip-balancer/templates/companions/healer.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-vip-balancer-healer
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: healer
      app.kubernetes.io/name: kube-vip-balancer
  template:
    metadata:
      labels:
        app.kubernetes.io/component: healer
        app.kubernetes.io/name: kube-vip-balancer
      annotations:
        kube-vip-balancer.io/config-checksum: 44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a
    spec:
      serviceAccountName: kube-vip-balancer-healer
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          operator: Exists
        - key: node-role.kubernetes.io/master
          operator: Exists
        - key: node-role.kubernetes.io/etcd
          operator: Exists
        - key: CriticalAddonsOnly
          operator: Exists
        - key: node.cloudprovider.kubernetes.io/uninitialized
          operator: Exists
        - effect: NoExecute
          key: node.kubernetes.io/not-ready
          operator: Exists
          tolerationSeconds: 30
        - effect: NoExecute
          key: node.kubernetes.io/unreachable
          operator: Exists
          tolerationSeconds: 30
      # Skew counts only the nodes that can take the pod, so on a single node both replicas still start.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/component: healer
              app.kubernetes.io/name: kube-vip-balancer
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: healer
          args:
            - healer
            - --namespace=kube-vip-balancer
            - --log-level=info
            - --metrics-secure=true
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
            - "--config=/etc/healer/config.yaml"
          ports:
            - {name: metrics, containerPort: 8443}
          volumeMounts:
            - mountPath: /etc/healer
              name: config
              readOnly: true
          image: "kube-vip-balancer:0.3.0"
          imagePullPolicy: IfNotPresent
          env:
            # The node that dies may run the API server that we are connected to. client-go would take 45 s to notice.
            - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "2"}
            - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "3"}
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 20m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          livenessProbe:
            httpGet: {path: /healthz, port: 8081}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 3
            timeoutSeconds: 3
      volumes:
        - name: config
          secret:
            secretName: kube-vip-balancer-healer


