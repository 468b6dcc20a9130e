# Sets every honoured field of a Pod, each to something other than its default.
apiVersion: v1
kind: Pod
metadata:
  name: shop
  namespace: retail
  labels: {tier: café, app: shop}
  annotations: {owner: 'Zoë "Z"'}
spec:
  restartPolicy: OnFailure
  terminationGracePeriodSeconds: 20
  activeDeadlineSeconds: 3600
  hostname: till
  hostNetwork: false
  hostIPC: false
  shareProcessNamespace: true
  hostAliases: [{ip: 10.0.0.7, hostnames: [db.local]}]
  dnsPolicy: None
  dnsConfig:
    nameservers: [10.0.0.53]
    searches: [shop.local]
    options: [{name: ndots, value: "2"}]
  resources:
    limits: {cpu: "4", memory: 1Gi}
  securityContext:
    runAsUser: 1000
    runAsGroup: 1001
    runAsNonRoot: true
    supplementalGroups: [4]
    supplementalGroupsPolicy: Strict
    fsGroup: 2000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: Localhost, localhostProfile: full.json}
    sysctls: [{name: net.core.somaxconn, value: "512"}]
  initContainers:
    - {name: migrate, image: "example.com/migrate:2", command: [migrate]}
    - name: proxy
      image: example.com:5000/proxy
      restartPolicy: Always
      securityContext: {privileged: true}
  containers:
    - name: web
      image: example.com/web:1
      imagePullPolicy: Never
      command: [serve]
      args: [--token, $(TOKEN), --colour, $(CFG_colour)]
      workingDir: /srv
      terminationMessagePath: /tmp/why
      terminationMessagePolicy: FallbackToLogsOnError
      restartPolicy: Never
      restartPolicyRules:
        - {action: Restart, exitCodes: {operator: In, values: [42]}}
      ports: [{name: http, containerPort: 8080, protocol: UDP, hostPort: 80, hostIP: 127.0.0.1}]
      resources:
        limits: {cpu: 1500m, memory: 64Mi}
        requests: {cpu: 250m, memory: 32Mi}
      securityContext:
        runAsUser: 999
        runAsGroup: 998
        runAsNonRoot: false
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {add: [NET_BIND_SERVICE], drop: [ALL]}
        seccompProfile: {type: Unconfined}
      envFrom:
        - {prefix: CFG_, configMapRef: {name: settings}}
        - secretRef: {name: keys}
        - configMapRef: {name: absent, optional: true}
        - secretRef: {name: absent, optional: true}
      env:
        - {name: POD, valueFrom: {fieldRef: {apiVersion: v1, fieldPath: metadata.name}}}
        - {name: CPUS, valueFrom: {resourceFieldRef: {containerName: migrate, resource: limits.cpu, divisor: 1m}}}
        - {name: COLOUR, valueFrom: {configMapKeyRef: {name: settings, key: colour}}}
        - {name: TOKEN, valueFrom: {secretKeyRef: {name: keys, key: token}}}
        - {name: GONE, valueFrom: {configMapKeyRef: {name: settings, key: absent, optional: true}}}
        - {name: LOST, valueFrom: {secretKeyRef: {name: absent, key: token, optional: true}}}
        - {name: URL, value: "http://$(POD)/$(TOKEN)"}
      volumeMounts:
        - {name: cache, mountPath: /cache, subPathExpr: $(POD)/$(TOKEN)}
        - {name: data, mountPath: /data, subPath: web, readOnly: true}
      startupProbe:
        tcpSocket: {host: 127.0.0.1, port: http}
        initialDelaySeconds: 1
        failureThreshold: 30
      readinessProbe:
        httpGet: {port: 8080}
        periodSeconds: 2
        timeoutSeconds: 3
        successThreshold: 2
      livenessProbe:
        grpc: {port: 9000, service: web}
        terminationGracePeriodSeconds: 1
      lifecycle:
        postStart:
          httpGet: {host: localhost, port: 8443, path: /warm, scheme: HTTPS, httpHeaders: [{name: X-Hook, value: start}]}
        preStop:
          sleep: {seconds: 2}
        stopSignal: SIGINT
    - name: worker
      image: example.com/worker@sha256:0123
      livenessProbe: {exec: {command: [check]}}
      lifecycle: {preStop: {exec: {command: [drain]}}}
  volumes:
    - name: cache
      emptyDir: {medium: Memory, sizeLimit: 16Mi, mode: 448}
    - name: data
      hostPath: {path: /srv/data, type: DirectoryOrCreate}
    - name: state
      persistentVolumeClaim: {claimName: state, readOnly: true}
    - name: settings
      configMap:
        name: settings
        defaultMode: 288
        optional: true
        items: [{key: colour, path: a/colour, mode: 256}, {key: logo, path: logo.png}, {key: absent, path: absent}]
    - name: keys
      secret: {secretName: keys, defaultMode: 256, optional: true, items: [{key: token, path: token}, {key: absent, path: absent}]}
    - name: about
      downwardAPI:
        defaultMode: 292
        items:
          - {path: labels, fieldRef: {fieldPath: metadata.labels}}
          - {path: memory, mode: 256, resourceFieldRef: {containerName: web, resource: requests.memory, divisor: 1Mi}}
    - name: all
      projected:
        defaultMode: 288
        sources:
          - configMap: {name: settings, optional: true, items: [{key: colour, path: colour}, {key: absent, path: absent}]}
          - secret: {name: keys, optional: true, items: [{key: pin, path: pin}, {key: absent, path: absent}]}
          - downwardAPI: {items: [{path: annotations, fieldRef: {fieldPath: metadata.annotations}}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: $(POD)-blue}
binaryData: {logo: AP8=}
---
apiVersion: v1
kind: Secret
metadata: {name: keys, namespace: retail}
data: {token: c3RhbGU=, pin: czNjcmV0LXBpbg==}
stringData: {token: s3cret-token}
