# An HTTP probe follows a redirect, here from a directory's name to its index.
apiVersion: v1
kind: Pod
metadata:
  name: probe-http-redirect
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      mkdir /tmp/dir
      trap 'grep -o "url:.*" /tmp/log | sort -u; exit 1' TERM
      httpd -f -vv -p 8080 -h /tmp 2>/tmp/log &
      wait
    startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 30}
    livenessProbe: {httpGet: {port: 8080, path: /dir}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}
