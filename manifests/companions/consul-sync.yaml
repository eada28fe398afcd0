# Rendered from manifests/chart by "make manifests". Do not edit.
---
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kube-vip-balancer-consul-sync
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0


---
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-vip-balancer-consul-sync
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
rules:
  - apiGroups:
    - ""
    resources:
    - namespaces
    - nodes
    - pods
    - services
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resourceNames:
    - kube-system
    resources:
    - namespaces
    verbs:
    - get
  - apiGroups:
    - discovery.k8s.io
    resources:
    - endpointslices
    verbs:
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - get
    - list
    - watch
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
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kube-vip-balancer-consul-sync
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kube-vip-balancer-consul-sync}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer-consul-sync, namespace: "kube-vip-balancer"}


---
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-vip-balancer-consul-sync
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kube-vip-balancer-consul-sync], verbs: [get, update]}


---
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-vip-balancer-consul-sync
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kube-vip-balancer-consul-sync}
subjects:
  - {kind: ServiceAccount, name: kube-vip-balancer-consul-sync, namespace: "kube-vip-balancer"}


---
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: v1
kind: Service
metadata:
  name: kube-vip-balancer-consul-sync-metrics
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/component: metrics
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/component: consul-sync
    app.kubernetes.io/name: kube-vip-balancer
  ports:
    - {name: companion, port: 8443}


---
# Source: kube-vip-balancer/templates/companions/consul-sync.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-vip-balancer-consul-sync
  namespace: "kube-vip-balancer"
  labels:
    app.kubernetes.io/name: kube-vip-balancer
    app.kubernetes.io/version: 0.3.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/component: consul-sync
      app.kubernetes.io/name: kube-vip-balancer
  template:
    metadata:
      labels:
        app.kubernetes.io/component: consul-sync
        app.kubernetes.io/name: kube-vip-balancer
    spec:
      serviceAccountName: kube-vip-balancer-consul-sync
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
              app.kubernetes.io/component: consul-sync
              app.kubernetes.io/name: kube-vip-balancer
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: consul-sync
          args:
            - consul-sync
            - --namespace=kube-vip-balancer
            - --log-level=info
            - --metrics-secure=true
            - --metrics-bind-address=:8443
            - --health-probe-bind-address=:8081
          ports:
            - {name: metrics, containerPort: 8443}
          image: "kube-vip-balancer:0.3.0"
          imagePullPolicy: IfNotPresent
          env:
            # The node that dies may run the API server that we are connected to. client-go would take 45 s to notice.
            - {name: HTTP2_READ_IDLE_TIMEOUT_SECONDS, value: "2"}
            - {name: HTTP2_PING_TIMEOUT_SECONDS, value: "3"}
            - name: CONSUL_HTTP_ADDR
              value: http://consul:8500
          resources:
            limits:
              memory: 512Mi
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


