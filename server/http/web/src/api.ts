// The client for the server's HTTP gateway. The files in proto/ document the methods and messages.

import type * as configProto from "../generated/daggerfleet/v1/config";
import type * as consoleProto from "../generated/daggerfleet/v1/console";
import type * as dataProto from "../generated/daggerfleet/v1/data";
import type * as serviceProto from "../generated/daggerfleet/v1/service";
import type { MethodRequest, MethodResponse, RequestJson, ResponseJson } from "./gateway-json";

export type Config = ResponseJson<configProto.Config>;
export type Controls = ResponseJson<configProto.Config_Controls>;
export type CurvePoint = ResponseJson<consoleProto.Curves_Point>;
export type Driver = ResponseJson<consoleProto.View_Driver>;
export type EpisodeSummary = ResponseJson<consoleProto.EpisodeSummary>;
export type EpisodeAttributes = RequestJson<dataProto.EpisodeAttributes>;
export type Fleet = ResponseJson<consoleProto.Fleet>;
export type Retraction = ResponseJson<serviceProto.Retraction>;
export type Run = ResponseJson<serviceProto.Run>;
export type RunRequest = RequestJson<serviceProto.RunRequest>;
export type RunStatus = ResponseJson<serviceProto.RunStatus>;
export type Score = ResponseJson<serviceProto.Score>;
export type Timeline = ResponseJson<consoleProto.Timeline>;
export type Version = ResponseJson<serviceProto.Version>;
export type View = ResponseJson<consoleProto.View>;

type Methods = serviceProto.Trainer & consoleProto.Console;

export const UNREACHABLE_MESSAGE = "The server does not answer. Retrying…";
const TOKEN_STORAGE_KEY = "token";

/** A failed call. `httpStatus` is 0 if no valid response arrived. */
export class ApiError extends Error {
  constructor(
    message: string,
    readonly httpStatus: number,
  ) {
    super(message);
  }
}

/** Stores the bearer token for later calls, until the browser tab closes. */
export function storeToken(token: string): void {
  sessionStorage.setItem(TOKEN_STORAGE_KEY, token);
}

export function clearToken(): void {
  sessionStorage.removeItem(TOKEN_STORAGE_KEY);
}

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_STORAGE_KEY) !== null;

/** Throws an ApiError if the call fails or takes longer than `timeoutMs`. */
export async function callApi<Name extends keyof Methods>(
  method: Name,
  request: MethodRequest<Methods[Name]>,
  timeoutMs = 60_000,
): Promise<MethodResponse<Methods[Name]>> {
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY);
  const headers = {
    "Content-Type": "application/json",
    ...(token && { Authorization: `Bearer ${encodeURIComponent(token)}` }),
  };
  let response: Response;
  let body: unknown;
  try {
    response = await fetch(`api/${method}`, {
      method: "POST",
      headers,
      body: JSON.stringify(request),
      signal: AbortSignal.timeout(timeoutMs),
    });
    body = await response.json();
  } catch {
    throw new ApiError(UNREACHABLE_MESSAGE, 0);
  }
  if (!response.ok) {
    throw new ApiError((body as { error?: string }).error ?? response.statusText, response.status);
  }
  return body as MethodResponse<Methods[Name]>;
}

/** Returns a field that protobuf allows to be unset but the server always sets. Throws if null. */
export function requireField<Message, Field extends keyof Message & string>(
  message: Message,
  field: Field,
): NonNullable<Message[Field]> {
  const value = message[field];
  if (value == null) throw new Error(`protocol error: the response has no field '${field}'`);
  return value;
}

export function decodeBase64(text: string): Uint8Array<ArrayBuffer> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}
