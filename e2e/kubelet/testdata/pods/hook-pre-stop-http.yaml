# preStop may be an HTTP request.
apiVersion: v1
kind: Pod
metadata:
  name: hook-pre-stop-http
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    command:
    - sh
    - -c
    - |
      mkdir -p /tmp/cgi-bin
      printf '#!/bin/sh\necho "$REQUEST_METHOD $REQUEST_URI" >/tmp/request; echo\n' >/tmp/cgi-bin/drain
      chmod +x /tmp/cgi-bin/drain
      httpd -p 8080 -h /tmp
      trap 'cat /tmp/request; exit 0' TERM
      echo stop this pod
      sleep 600 & wait
    lifecycle:
      preStop:
        httpGet: {port: 8080, path: '/cgi-bin/drain?soon=1'}
