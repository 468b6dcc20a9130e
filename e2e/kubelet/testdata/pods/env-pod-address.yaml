# The pod has a uid and an address, at which its containers can reach one another.
apiVersion: v1
kind: Pod
metadata:
  name: env-pod-address
spec:
  restartPolicy: Never
  containers:
  - name: main
    image: localhost/busybox:1
    env:
    - {name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
    - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
    - {name: HOST_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
    command:
    - sh
    - -c
    - |
      echo "uid: ${POD_UID:+set}, host address: ${HOST_IP:+set}"
      [ "$POD_IP" = "${POD_IPS%%,*}" ] && echo podIP is the first of podIPs
      echo reached >/tmp/index.html
      httpd -p 8080 -h /tmp
      for host in "$POD_IP" localhost "$HOSTNAME"; do wget -qO- "http://$host:8080/"; done
