#!/bin/sh
# Generates TypeScript types for the API's messages and services in generated/, which is not
# committed. src/gateway-json.ts adapts them to the JSON encoding of the HTTP gateway.
# Run it with `npm run generate`, which puts the ts-proto plugin on PATH.
set -eu

mkdir -p generated
"${PROTOC:-protoc}" --proto_path=../../../proto --ts_proto_out=generated \
  --ts_proto_opt=onlyTypes=true,snakeToCamel=false,useNullAsOptional=true \
  --ts_proto_opt=stringEnums=true,unrecognizedEnum=false,useAsyncIterable=true \
  daggerfleet/v1/console.proto daggerfleet/v1/service.proto
