# It ends before it is ever ready.
apps:
- name: a
  rootfs: /files/rootfs
  readinessProbe: {tcpSocket: {port: 1}}
  command: [sh, -c, 'exit 3']
