# scripts/dist sets the variables.
name: unstale
arch: ${ARCH}
version: ${VERSION}
section: database
maintainer: The unstale authors
description: Keeps Redis caches consistent with MySQL
license: Apache-2.0
contents:
  - {src: "${BINARY}", dst: /usr/bin/unstale, expand: true}
  - {src: deploy/deb/unstale.service, dst: /usr/lib/systemd/system/unstale.service}
  - {src: deploy/deb/env, dst: /etc/unstale/env, type: config|noreplace, file_info: {mode: 0600}}
  # The default data_dir is beside the config; this leads it to the unit's StateDirectory.
  - {src: /var/lib/unstale, dst: /etc/unstale/.unstale, type: symlink}
  - {src: LICENSE, dst: /usr/share/doc/unstale/copyright}
  - {src: deploy/mysql-grants.sql, dst: /usr/share/doc/unstale/mysql-grants.sql}
  - {src: deploy/redis.acl, dst: /usr/share/doc/unstale/redis.acl}
