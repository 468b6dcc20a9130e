# What an HTTP probe sends.
apiVersion: v1
kind: Pod
metadata:
  name: probe-http-request
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      printf 'HTTP/1.0 200 OK\r\n\r\n' >/tmp/answer
      nc -l -p 8080 -e sh -c 'sed "/^.$/q" >/tmp/request; cat /tmp/answer'
      tr -d '\r' </tmp/request | sed 's,kube-probe/.*,kube-probe/VERSION,' | sort
    readinessProbe:
      httpGet:
        port: 8080
        path: /health?deep=1
        httpHeaders: [{name: Host, value: shop.test}, {name: X-Check, value: ready}]
      periodSeconds: 1
