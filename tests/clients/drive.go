// Uses the generated Go client. Prints what it saw, for the test to judge.
package main

import (
	"bayesd"
	"context"
	"encoding/json"
	"net/http"
	"os"
)

func must[T any](value T, _ *http.Response, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func binomial(prior *bayesd.BetaPrior, successes, trials int64) bayesd.PosteriorRequest {
	data := bayesd.NewBinomialData()
	data.SetSuccesses(successes)
	data.SetTrials(trials)
	model := bayesd.NewBinomialModel("binomial")
	model.SetPrior(bayesd.BetaPriorAsBinomialModelPrior(prior))
	model.SetData(*data)
	request := bayesd.NewPosteriorRequest()
	request.SetModel(bayesd.BinomialModelAsAnyModel(model))
	request.SetSeed(1<<53 - 1)
	return *request
}

func arm(name string, successes int64) bayesd.ObservedArm {
	data := bayesd.NewArmData()
	data.SetSuccesses(successes)
	data.SetTrials(1)
	arm := bayesd.NewObservedArm(name)
	arm.SetData(*data)
	return *arm
}

func main() {
	configuration := bayesd.NewConfiguration()
	configuration.Servers = bayesd.ServerConfigurations{{URL: os.Args[1]}}
	client, ctx := bayesd.NewAPIClient(configuration), context.Background()
	posterior := client.OperationsAPI.Posterior(ctx)

	prior := bayesd.NewBetaPrior("beta", 4, 6)
	first := must(posterior.PosteriorRequest(binomial(prior, 7, 15)).Execute())
	second := must(posterior.PosteriorRequest(binomial(first.GetPosterior().BetaPrior, 1, 5)).Execute())

	design := bayesd.NewAbTestRequest("conversion", []bayesd.ObservedArm{arm("old", 0), arm("new", 1)})
	experiment := must(client.OperationsAPI.AbTest(ctx).AbTestRequest(*design).Execute())

	job := must(client.JobsAPI.SubmitSample(ctx).PosteriorRequest(binomial(prior, 7, 15)).Execute())
	job = must(client.JobsAPI.GetJob(ctx, job.Id).Wait(60).Execute())
	stored := must(client.JobsAPI.GetDraws(ctx, job.Id).Parameters([]string{"p"}).Execute())

	_, _, refusal := posterior.PosteriorRequest(binomial(prior, 16, 15)).Execute()
	problem := refusal.(*bayesd.GenericOpenAPIError).Model().(bayesd.ProblemDetails)

	os.WriteFile("table.csv", []byte("x;y\n1,5;a\n2;b\n"), 0o600)
	file, _ := os.Open("table.csv")
	dataset := must(client.DatasetsAPI.UploadDataset(ctx).Body(file).Execute())

	json.NewEncoder(os.Stdout).Encode(map[string]any{
		"mean":             first.Parameters["p"].Mean,
		"next_mean":        second.Parameters["p"].Mean,
		"probability_best": experiment.Arms[1].ProbabilityBest,
		"seed":             job.Result.Get().Sample.Get().Seed,
		"last_draw":        stored.Draws["p"][3][999],
		"problem":          problem.Code,
		"rows":             dataset.Rows,
	})
}
