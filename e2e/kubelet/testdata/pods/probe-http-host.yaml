# With no Host of their own, a probe and a hook name the pod's address.
apiVersion: v1
kind: Pod
metadata:
  name: probe-http-host
spec:
  restartPolicy: Never
  containers:
  - name: probed
    image: localhost/busybox:1
    env: [&address {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}, {name: PORT, value: '8080'}]
    command: &serve
    - sh
    - -c
    - |
      printf 'HTTP/1.0 200 OK\r\n\r\n' >/tmp/answer
      (sleep 1; [ $PORT = 8080 ] || { until [ -e /dev/shm/probed ]; do sleep 0.1; done; echo stop this pod; }) &
      nc -l -p $PORT -e sh -c 'while read -r line && [ ${#line} -gt 1 ]; do echo "$line"; done >/tmp/request; cat /tmp/answer'
      tr -d '\r' </tmp/request | sed -E "s,(kube-[a-z]+)/.*,\1/VERSION,; s,$POD_IP,POD_IP," | sort
      touch /dev/shm/probed
    readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
  - name: hooked
    image: localhost/busybox:1
    env: [*address, {name: PORT, value: '8081'}]
    command: *serve
    lifecycle: {preStop: {httpGet: {port: 8081}}}
