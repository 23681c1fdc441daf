name: gjc-sdk
description: Look after GJC coding sessions. Written by `gjc-sdk hermes install`.
