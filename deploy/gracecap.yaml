# Generated from charts/gracecap by `cargo xtask generate`. Needs Kubernetes 1.30 or later.
# Replace registry.example/gracecap with your own image: see docs/install.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "gracecap"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: gracecap
    app.kubernetes.io/name: gracecap
    app.kubernetes.io/version: 0.3.4
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "gracecap"
  labels:
    app.kubernetes.io/instance: gracecap
    app.kubernetes.io/name: gracecap
    app.kubernetes.io/version: 0.3.4
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [nodes/configz]
    verbs: [get]
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "gracecap"
  labels:
    app.kubernetes.io/instance: gracecap
    app.kubernetes.io/name: gracecap
    app.kubernetes.io/version: 0.3.4
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "gracecap"
subjects:
  - kind: ServiceAccount
    name: "gracecap"
    namespace: "kube-system"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "gracecap"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: gracecap
    app.kubernetes.io/name: gracecap
    app.kubernetes.io/version: 0.3.4
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: gracecap
      app.kubernetes.io/instance: "gracecap"
  updateStrategy:
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 10%
    type: RollingUpdate
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: gracecap
        app.kubernetes.io/name: gracecap
        app.kubernetes.io/version: 0.3.4
      annotations:
        cluster-autoscaler.kubernetes.io/enable-ds-eviction: "false"
    spec:
      serviceAccountName: "gracecap"
      automountServiceAccountToken: true
      # A Service named gracecap would otherwise set GRACECAP_* variables.
      enableServiceLinks: false
      hostPID: true
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - fargate
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      tolerations:
        - operator: Exists
      containers:
        - name: gracecap
          image: "registry.example/gracecap:0.3.4"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --all-pods-stateless=false
            - --stand-ins=false
          env:
            - name: GRACECAP_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: GRACECAP_EXPECT_CONFINEMENT
              value: "true"
            - name: GRACECAP_HOST_ROOT
              value: "/host"
            - name: GRACECAP_LISTEN
              value: "[::]:9847"
            - name: GRACECAP_LOG_FORMAT
              value: "text"
            - name: GRACECAP_ON_TAINT_TIMEOUT
              value: "keep"
            - name: GRACECAP_STAND_INS
              value: "false"
            - name: GRACECAP_TAINT
              value: "startup-taint.cluster-autoscaler.kubernetes.io/gracecap"
          ports:
            - name: http
              containerPort: 9847
          livenessProbe:
            failureThreshold: 10
            httpGet:
              path: /healthz
              port: http
            periodSeconds: 30
            timeoutSeconds: 20
          readinessProbe:
            failureThreshold: 12
            httpGet:
              path: /readyz
              port: http
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              add:
              - DAC_READ_SEARCH
              - KILL
              - SYS_NICE
              drop:
              - ALL
            readOnlyRootFilesystem: true
            runAsUser: 0
            seccompProfile:
              type: RuntimeDefault
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: proc
              mountPath: /host/proc
              readOnly: true
            - name: cgroup
              mountPath: /host/sys/fs/cgroup
            - name: host-0
              mountPath: "/host/var/lib"
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-1
              mountPath: "/host/var/log/pods"
              readOnly: true
              mountPropagation: HostToContainer
            - name: host-2
              mountPath: "/host/etc"
              readOnly: true
              mountPropagation: HostToContainer
      volumes:
        - name: proc
          hostPath: {path: /proc, type: Directory}
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: host-0
          hostPath: {path: "/var/lib", type: Directory}
        - name: host-1
          hostPath: {path: "/var/log/pods", type: Directory}
        - name: host-2
          hostPath: {path: "/etc", type: Directory}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "gracecap"
  labels:
    app.kubernetes.io/instance: gracecap
    app.kubernetes.io/name: gracecap
    app.kubernetes.io/version: 0.3.4
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
  matchConditions:
    - name: is-the-agent
      expression: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        request.userInfo.username.endsWith(":gracecap")
  variables:
    # The token's claim, which the API server signs: a list of one name, or empty.
    - name: ownNode
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
    - name: isPod
      expression: request.resource.resource == 'pods'
    - name: isDelete
      expression: request.operation == 'DELETE'
    # As plain maps, so that fields added by a later Kubernetes are compared too.
    - name: before
      expression: dyn(oldObject)
    - name: after
      expression: dyn(object)
    - name: taintsBefore
      expression: variables.before.spec.?taints.orValue([])
    - name: taintsAfter
      expression: variables.after.spec.?taints.orValue([])
    - name: owned
      expression: >-
        ["startup-taint.cluster-autoscaler.kubernetes.io/gracecap"]
  validations:
    - message: gracecap needs a token that is bound to a pod on a node
      reason: Forbidden
      expression: size(variables.ownNode) == 1
    - message: gracecap may change only its own node
      reason: Forbidden
      expression: variables.isPod || request.name in variables.ownNode
    # The server itself rewrites managedFields on every change.
    - message: gracecap may not change a node's metadata
      reason: Forbidden
      expression: >-
        variables.isPod || [variables.before, variables.after].all(node, node.metadata.all(field,
          field == 'managedFields' || variables.before.metadata[?field] == variables.after.metadata[?field]))
    - message: gracecap may change nothing in a node's spec but taints
      reason: Forbidden
      expression: >-
        variables.isPod || [variables.before, variables.after].all(node, node.spec.all(field,
          field == 'taints' || variables.before.spec[?field] == variables.after.spec[?field]))
    - message: gracecap may change only its own taints
      reason: Forbidden
      expression: >-
        variables.isPod ||
        variables.taintsBefore.filter(t, !(t.key in variables.owned || t.key + ':' + t.effect in variables.owned)) ==
        variables.taintsAfter.filter(t, !(t.key in variables.owned || t.key + ':' + t.effect in variables.owned))
    - message: gracecap may only remove its taints
      reason: Forbidden
      expression: variables.isPod || variables.taintsAfter.all(t, t in variables.taintsBefore)
    - message: gracecap may touch only pods of its own node
      reason: Forbidden
      expression: >-
        !variables.isPod || variables.before.spec.?nodeName.orValue('') in variables.ownNode
    - message: gracecap may delete only pods that are already terminating
      reason: Forbidden
      expression: >-
        !variables.isPod || has(variables.before.metadata.deletionTimestamp)
    - message: gracecap may not force-delete a pod
      reason: Forbidden
      expression: >-
        !variables.isDelete || dyn(request.options).?gracePeriodSeconds.orValue(0) >= 1
    - message: gracecap may not set a propagation policy, which changes a pod's finalizers
      reason: Forbidden
      expression: >-
        !variables.isDelete || !(has(dyn(request.options).propagationPolicy) || has(dyn(request.options).orphanDependents))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "gracecap"
  labels:
    app.kubernetes.io/instance: gracecap
    app.kubernetes.io/name: gracecap
    app.kubernetes.io/version: 0.3.4
spec:
  policyName: "gracecap"
  validationActions: [Deny]
