apiVersion: v2
name: unstale
description: Keeps Redis caches consistent with MySQL
type: application
version: 0.1.0
