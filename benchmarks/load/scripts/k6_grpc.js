import { check } from "k6";
import grpc from "k6/net/grpc";

export const options = { thresholds: { checks: ["rate==1"] } };

const client = new grpc.Client();
client.load([".", "../../../harness/protos"], "service.proto");
const request = JSON.parse(open(`${__ENV.FOLDER}/request.grpc.json`));

export default function () {
  if (__ITER === 0) client.connect(__ENV.ADDRESS, { plaintext: true });
  const reply = client.invoke("inference.GRPCInferenceService/ModelInfer", request);
  check(reply, { ok: (r) => r.status === grpc.StatusOK });
}
