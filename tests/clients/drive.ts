// Uses the generated TypeScript types. Prints what it saw, for the test to judge.
import createClient from "openapi-fetch";
import type { components, paths } from "./bayesd.js";

declare const process: { argv: string[] };
type Schemas = components["schemas"];

const client = createClient<paths>({ baseUrl: process.argv[2] });

function binomial(prior: Schemas["BetaPrior"], successes: number, trials: number): Schemas["PosteriorRequest"] {
  return { model: { type: "binomial", prior, data: { successes, trials } }, seed: Number.MAX_SAFE_INTEGER };
}

const prior = { type: "beta", alpha: 4, beta: 6 } as const;
const { data: first } = await client.POST("/v1/posterior", { body: binomial(prior, 7, 15) });
if (first?.posterior?.type !== "beta") throw new Error("The posterior is not a beta.");
const { data: second } = await client.POST("/v1/posterior", { body: binomial(first.posterior, 1, 5) });

const arms = [
  { name: "old", data: { successes: 0, trials: 1 } },
  { name: "new", data: { successes: 1, trials: 1 } },
];
const { data: experiment } = await client.POST("/v1/ab-test", { body: { metric: "conversion", arms } });

const { data: submitted } = await client.POST("/v1/jobs/sample", { body: binomial(prior, 7, 15) });
const path = { id: submitted!.id };
const { data: job } = await client.GET("/v1/jobs/{id}", { params: { path, query: { wait: 60 } } });
const { data: stored } = await client.GET("/v1/jobs/{id}/draws", { params: { path, query: { parameters: ["p"] } } });
if (typeof stored !== "object") throw new Error("The draws are not JSON.");

const { error: problem } = await client.POST("/v1/posterior", { body: binomial(prior, 16, 15) });
const { data: dataset } = await client.POST("/v1/datasets", { body: "x;y\n1,5;a\n2;b\n", bodySerializer: (file) => file });

const seen = {
  mean: first.parameters.p.mean,
  next_mean: second?.parameters.p.mean,
  probability_best: experiment?.arms?.[1].probability_best,
  seed: job?.result?.sample?.seed,
  last_draw: stored.draws.p[3][999],
  problem: problem?.code,
  rows: dataset?.rows,
};
console.log(JSON.stringify(seen));
