# The agent on every node. Set `collector` and the two `image` lines, and make the secret as
# docs/install.md shows.
apiVersion: v1
kind: Namespace
metadata:
  name: fabricscope
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fabricscope-agent
  namespace: fabricscope
data:
  agent.yaml: |
    collector: https://mgmt-01:7410
    credentials_dir: /etc/fabricscope-credentials
    # The image has no lldpcli.
    lldp: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: fabricscope-agent
  namespace: fabricscope
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fabricscope-agent
  # No surge: two agents cannot share a node's ports and identity.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: fabricscope-agent
    spec:
      hostNetwork: true
      # The node's own resolver, so that reports do not depend on the cluster's network.
      dnsPolicy: Default
      # The kernel lists only the queue pairs of processes that the agent can see.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      # A node that has been tainted for a fault must still be probed, to be returned.
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
      initContainers:
        - name: own-state
          image: localhost/fabricscope-agent:0.1.0-1
          command: [chown, -R, "65532:65532", /var/lib/fabricscope/agent]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN, DAC_OVERRIDE]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/fabricscope/agent}
      containers:
        - name: agent
          image: localhost/fabricscope-agent:0.1.0-1
          args: [--config, /etc/fabricscope/agent.yaml, --name, $(NODE_NAME)]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          # Short of claiming a device plugin's resource, which a job would then lack, only a
          # privileged container may open RDMA devices. Its user is not root, so the agent holds no
          # capability, and the image has no setuid file.
          securityContext:
            privileged: true
            runAsNonRoot: true
            readOnlyRootFilesystem: true
          # The kubelet enforces a CPU limit per 100 ms. At a whole core, one busy thread is never
          # held up by it.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {cpu: "1", memory: 512Mi}
          livenessProbe:
            httpGet: {host: 127.0.0.1, port: 7412, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {host: 127.0.0.1, port: 7412, path: /readyz}
            timeoutSeconds: 5
          volumeMounts:
            - {name: config, mountPath: /etc/fabricscope, readOnly: true}
            - {name: credentials, mountPath: /etc/fabricscope-credentials, readOnly: true}
            - {name: state, mountPath: /var/lib/fabricscope/agent}
            - {name: rdma, mountPath: /dev/infiniband}
      volumes:
        - name: config
          configMap: {name: fabricscope-agent}
        - name: credentials
          secret: {secretName: fabricscope-agent, defaultMode: 0440}
        # The agent's identity is here, and must outlast the pod. A packaged agent's is left alone.
        - name: state
          hostPath: {path: /var/lib/fabricscope/agent-pod, type: DirectoryOrCreate}
        # The runtime's copy of /dev would miss a device that appears later.
        - name: rdma
          hostPath: {path: /dev/infiniband, type: DirectoryOrCreate}
