import { check } from "k6";
import http from "k6/http";

export const options = { thresholds: { checks: ["rate==1"] } };

const url = `http://${__ENV.ADDRESS}/v2/models/null/infer`;
const body = open(`${__ENV.FOLDER}/request.json`);
const params = { headers: { "content-type": "application/json" } };
const answer = Number(__ENV.ANSWER);
const isRight = (reply) => Math.abs(reply.json("outputs.0.data.0") - answer) < 1e-5;

export default function () {
  check(http.post(url, body, params), { right: isRight });
}
