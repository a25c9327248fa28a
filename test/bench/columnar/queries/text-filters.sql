SELECT browser, count(*), avg(bytes) FROM clicks
WHERE kind = 'click' AND country IN ('DE', 'FR') AND referrer IS NOT NULL GROUP BY browser;
