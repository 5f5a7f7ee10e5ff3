import { check } from "k6";
import http from "k6/http";

export const options = { thresholds: { checks: ["rate==1"] } };

const url = `http://${__ENV.ADDRESS}/upload`;
const body = open(`${__ENV.FOLDER}/upload.body`, "b");
const params = { headers: { "content-type": open(`${__ENV.FOLDER}/upload.type`) } };
const answer = Number(__ENV.ANSWER);
const isRight = (reply) => Math.abs(reply.json("score") - answer) < 1e-5;

export default function () {
  check(http.post(url, body, params), { right: isRight });
}
