# Its app has no handler for TERM or HUP.
volumes: [{name: v, hostPath: {path: /tmp/v}}]
resources: {requests: {cpu: 2}}
apps:
- name: a
  rootfs: /files/rootfs
  volumeMounts: [{name: v, mountPath: /v}]
  resources: {limits: {memory: 32Mi}}
  readinessProbe: {exec: {command: [test, -e, /dev/shm/ready]}, timeoutSeconds: 60, periodSeconds: 0.5}
  command: [sh, -c, 'sleep 0.5; touch /v/ready /dev/shm/ready; exec sleep 999']
