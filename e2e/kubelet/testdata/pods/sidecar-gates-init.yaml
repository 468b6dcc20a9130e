# The init container after a sidecar waits for the sidecar's startup probe.
apiVersion: v1
kind: Pod
metadata:
  name: sidecar-gates-init
spec:
  restartPolicy: Never
  volumes: [{name: v, emptyDir: {}}]
  initContainers:
  - name: server
    image: localhost/busybox:1
    restartPolicy: Always
    command: [sh, -c, 'trap "exit 0" TERM; sleep 1; echo served >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
    startupProbe: {httpGet: {port: 8080}, periodSeconds: 1, failureThreshold: 30}
  - name: fetch
    image: localhost/busybox:1
    command: [wget, -qO, /v/page, 'http://127.0.0.1:8080/']
    volumeMounts: [{name: v, mountPath: /v}]
  containers:
  - name: main
    image: localhost/busybox:1
    command: [cat, /v/page]
    volumeMounts: [{name: v, mountPath: /v}]
