// Maps the types that are generated from proto/ to the JSON that the HTTP gateway reads and writes.

/**
 * A message as the gateway writes it (core/util/json.h). Every field is present, an unset field is
 * null, 64-bit integers are numbers, enum values are lower case, and bytes are base64.
 */
export type ResponseJson<T> = T extends Uint8Array
  ? string
  : T extends string
    ? string extends T
      ? string
      : Lowercase<`${T}`>
    : T extends readonly (infer Element)[]
      ? ResponseJson<Element>[]
      : T extends object
        ? { [Field in keyof T]-?: ResponseJson<Exclude<T[Field], undefined>> }
        : T;

/**
 * A message as the gateway reads it, which is protobuf's standard JSON mapping. Every field is
 * optional, and a number may be a decimal string, which preserves all 64 bits of an integer.
 */
export type RequestJson<T> = T extends Uint8Array
  ? string
  : T extends string
    ? `${T}`
    : T extends number
      ? number | string
      : T extends readonly (infer Element)[]
        ? RequestJson<Element>[]
        : T extends object
          ? { [Field in keyof T]?: RequestJson<T[Field]> }
          : T;

/** The request body of a service method. */
export type MethodRequest<Method> = Method extends (request: infer Message) => unknown
  ? RequestJson<Message>
  : never;

/** The response body of a service method. A response stream is returned as one array. */
export type MethodResponse<Method> = Method extends (request: never) => Promise<infer Message>
  ? ResponseJson<Message>
  : Method extends (request: never) => AsyncIterable<infer Message>
    ? ResponseJson<Message>[]
    : never;
