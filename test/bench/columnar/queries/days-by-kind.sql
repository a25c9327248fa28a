SELECT at::date, kind, count(*) FILTER (WHERE status >= 400), sum(bytes) FROM clicks GROUP BY 1, 2;
