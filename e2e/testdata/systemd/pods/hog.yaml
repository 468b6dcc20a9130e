apps: [{name: a, rootfs: /files/rootfs, command: [payload, eat, "200"]}]
