# The objects that each case starts from. The API server accepts them, and so does podinit.
# Each workload takes the Pod's labels and spec as its template.
apiVersion: v1
kind: Pod
metadata:
  name: shop
  labels: {app: shop, tier: front}
  annotations: {owner: someone}
spec:
  hostAliases: [{ip: 10.0.0.1, hostnames: [db]}]
  dnsConfig: {nameservers: [10.0.0.2], searches: [example.com], options: [{name: ndots, value: "2"}]}
  securityContext:
    runAsUser: 1000
    seccompProfile: {type: RuntimeDefault}
    sysctls: [{name: net.core.somaxconn, value: "64"}]
  initContainers:
    - name: setup
      image: busybox:1.37
      restartPolicy: Never
      restartPolicyRules: [{action: Restart, exitCodes: {operator: In, values: [42]}}]
  containers:
    - name: web
      image: example.com/web:1
      command: [serve]
      args: [--port, "8080"]
      ports: [{name: http, containerPort: 8080}, {containerPort: 53, hostPort: 53, protocol: UDP}]
      envFrom: [{configMapRef: {name: settings}}, {prefix: KEY_, secretRef: {name: keys}}]
      env:
        - {name: A, value: one}
        - {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - {name: C, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
        - {name: D, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
        - {name: E, valueFrom: {secretKeyRef: {name: keys, key: token, optional: true}}}
      resources: {limits: {cpu: "2", memory: 2Gi}, requests: {cpu: 100m}}
      volumeMounts: [{name: scratch, mountPath: /scratch}, {name: settings, mountPath: /etc/web, readOnly: true}]
      livenessProbe: {httpGet: {port: http, httpHeaders: [{name: X-Probe, value: live}]}}
      readinessProbe: {tcpSocket: {port: 8080}}
      startupProbe: {exec: {command: [check]}}
      lifecycle: {postStart: {httpGet: {port: 8080}}, preStop: {sleep: {seconds: 1}}}
      securityContext: {capabilities: {add: [NET_ADMIN], drop: [ALL]}}
    - name: helper
      image: busybox
      readinessProbe: {grpc: {port: 9000}}
      lifecycle: {preStop: {httpGet: {port: 9000}}}
  volumes:
    - {name: scratch, emptyDir: {medium: Memory}}
    - {name: host, hostPath: {path: /srv}}
    - {name: data, persistentVolumeClaim: {claimName: data}}
    - {name: settings, configMap: {name: settings, items: [{key: colour, path: colour}]}}
    - {name: keys, secret: {secretName: keys}}
    - name: facts
      downwardAPI:
        items:
          - {path: labels, fieldRef: {fieldPath: metadata.labels}}
          - {path: cpus, resourceFieldRef: {containerName: web, resource: limits.cpu}}
    - name: both
      projected: {sources: [{configMap: {name: settings}}, {secret: {name: keys, items: [{key: token, path: a/b}]}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}, matchExpressions: [{key: tier, operator: In, values: [front]}]}
  strategy: {rollingUpdate: {maxSurge: 1}}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata: {name: shop}
spec:
  selector: {matchLabels: {app: shop}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: shop}
spec: {}
---
apiVersion: batch/v1
kind: Job
metadata: {name: shop}
spec:
  completionMode: Indexed
  completions: 5
  backoffLimitPerIndex: 1
  podFailurePolicy:
    rules:
      - {action: FailIndex, onExitCodes: {operator: In, values: [3]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop}
spec:
  selector: {app: shop}
  ports: [{name: web, port: 80, targetPort: http}, {name: admin, port: 9000}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: blue}
binaryData: {logo: AP8=}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
data: {token: czNjcmV0}
stringData: {pin: "1234"}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  selector: {matchLabels: {disk: fast}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk, labels: {disk: fast}}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 2Gi}
  hostPath: {path: /srv/disk}
